"""The gateway: logins, access rules, the catalogue, the relay to upstreams, and the audit."""
