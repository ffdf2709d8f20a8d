---
# Stores this release on each node. Nothing that runs is touched, so no host counts as changed.
- name: Scope
  ansible.builtin.import_playbook: scope.yml

- name: Install the release
  hosts: all
  gather_facts: false
  any_errors_fatal: true
  tasks:
    - name: Install the release
      m3deploy:
        operation: ops.releases.install
        arguments: "{{ m3_args | default({}) }}"
