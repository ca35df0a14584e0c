"""Terminal tables, HTML pages and exported files."""
