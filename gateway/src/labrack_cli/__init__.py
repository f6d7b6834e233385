"""The commands, and putting the gateway, the portal and the servers together."""
