---
# A step of `m3deploy apply`, which names each host's servers in m3_args. Alone, use site.yml.
- name: Start servers
  hosts: all
  gather_facts: false
  tasks:
    - name: Start servers
      m3deploy:
        operation: servers.lifecycle.start
        arguments: "{{ m3_args }}"
