---
name: PerFlow
category: Jobs
description: Why your jobs are slow, why they are slower than before, and what to request next time.
icon: fa://tachometer-alt
new_window: true
