"""Installing PerFlow at a site, and the site's configuration."""
