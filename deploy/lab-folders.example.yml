# Mounts a lab folder, read-only, in every service that needs it. Copy this beside
# docker-compose.yml as docker-compose.override.yml. See docs/hosting/lab-folders.md.

x-lab-folders: &lab-folders
  volumes:
    - type: bind
      source: /srv/sequencing  # On the host
      target: /srv/sequencing  # The `path` in the setting files.folders
      read_only: true
      bind: {create_host_path: false}
  # The services run as uid 10001. If only one group may read the folder, give them its number:
  # group_add: ["2001"]

services:
  gateway: *lab-folders
  research: *lab-folders
  hpc: *lab-folders
  sandbox: *lab-folders
