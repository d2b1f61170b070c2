"""The page's HTML, CSS and JavaScript. As a package of its own, it stays out of the steps' keys."""
