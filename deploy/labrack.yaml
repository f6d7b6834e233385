# The settings of every container; docs/reference/settings.md lists them.
# For your own, copy this file and name the copy in .env as LABRACK_CONFIG.
# Keep secrets out of it: see docs/hosting/deploy.md.

# services:
#   email: lab@example.org
# files:
#   quota: 100GB
# acl:
#   - server: hpc
#     allowed_groups: [bioinformatics, admin]
