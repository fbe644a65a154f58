"""The MCP server, through which an agent reads and writes memory subject to the guards."""
