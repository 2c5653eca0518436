"""The tools that reach other machines and programs: the web, the browser and MCP servers."""
