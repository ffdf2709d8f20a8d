---
# A step of `m3deploy apply`, which names the upstreams in m3_args. Alone, use site.yml.
- name: Set the gateway's upstreams
  hosts: all
  gather_facts: false
  tasks:
    - name: Set the gateway's upstreams
      m3deploy:
        operation: gateway.routes.replace
        arguments: "{{ m3_args }}"
