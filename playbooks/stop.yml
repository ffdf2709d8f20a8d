---
# A step of `m3deploy apply`, which names each host's servers in m3_args. Alone, use site.yml.
- name: Stop servers
  hosts: all
  gather_facts: false
  tasks:
    - name: Stop servers
      m3deploy:
        operation: servers.lifecycle.stop
        arguments: "{{ m3_args }}"
