"""The browser editor: a local server, its front end, and the process that runs graphs."""
