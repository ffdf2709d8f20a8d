---
# The whole deployment, with no m3deploy: run `ansible-playbook site.yml` in this folder.
# --check marks the hosts that differ from the bundle, and --limit takes whole replicas.
# It does not roll back, and it leaves a node that is no longer listed as it is.
- name: Scope
  ansible.builtin.import_playbook: scope.yml

- name: Preflight
  ansible.builtin.import_playbook: preflight.yml

- name: Install
  ansible.builtin.import_playbook: install.yml

- name: Secrets
  ansible.builtin.import_playbook: secrets.yml

- name: Stage
  ansible.builtin.import_playbook: stage.yml

- name: Start and probe
  ansible.builtin.import_playbook: roll.yml
