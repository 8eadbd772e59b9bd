"""What an administrator is told."""

from perflow.render.terminal import heading, say
from perflow.site.install import Installation


def print_installation(site: Installation) -> None:
    say(f"Installed for Slurm {site.slurm_release}", "bold")
    say(f"Settings    {site.config}", indent=2)
    say(f"Store       {site.store or 'in the home of each user'}", indent=2)
    say(f"Spool       {site.spool}", indent=2)
    say(f"Modulefile  {site.modulefile}", indent=2)
    heading("To turn it on, on every login and compute node")
    say(f"1. Add to Slurm's plugstack.conf: include {site.plugstack}", indent=2)
    units = f"{site.timer.with_suffix('.service')} {site.timer}"
    say(f"2. For profiles that miss their deadline: systemctl enable --now {units}", indent=2)
    say("3. Try: srun --perflow sleep 1 && perflow list", indent=2)
