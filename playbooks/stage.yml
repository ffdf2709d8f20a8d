---
# `m3deploy apply` brings each node's orders in m3_args, and watches the jobs itself.
# Run alone, `-e m3_verify=true` reads every byte again.
- name: Scope
  ansible.builtin.import_playbook: scope.yml

- name: Bring weights, images and environments to the nodes
  hosts: all
  gather_facts: false
  vars:
    m3_verifying: "{{ m3_verify | default(false) | bool }}"
  tasks:
    - name: Start the node's job, or attach to it
      m3deploy:
        operation: staging.ops.begin
        arguments: "{{ m3_args }}"
      when: m3_args is defined

    - name: Find what there is to do
      check_mode: false
      tags: [alone]
      block:
        - name: Refuse a public address, in case preflight.yml has not run
          m3deploy:
            operation: preflight.ops.require_privacy

        - name: Ask what the node has and lacks
          m3deploy:
            operation: staging.ops.offer
          register: m3_offer
          changed_when: ansible_check_mode and m3_offer.result.has_work | default(false)

    - name: Arrange the chain and wait for it
      when: not ansible_check_mode
      tags: [alone]
      block:
        - name: Draw a password for this run
          ansible.builtin.set_fact:
            m3_password: "{{ lookup('ansible.builtin.password', '/dev/null', length=40) }}"
          run_once: true  # noqa: run-once[task]
          no_log: true

        - name: Start the node's job in its place in the chain
          m3deploy:
            operation: staging.ops.begin
            arguments:
              offers: >-
                {{ dict(ansible_play_hosts
                        | zip(ansible_play_hosts | map('extract', hostvars, ['m3_offer', 'result']))) }}
              password: "{{ m3_password }}"
              verify: "{{ m3_verifying }}"
          no_log: true
          register: m3_job

        - name: Wait for the job
          m3deploy:
            operation: staging.ops.wait
          when: m3_job.result.started
          register: m3_ended

        - name: End the peers' access, and name those that sent a damaged file
          m3deploy:
            operation: staging.ops.conclude
            arguments:
              suspects: "{{ [] if m3_verifying else m3_endings | map(attribute='result.suspects') | flatten }}"
          vars:
            m3_endings: "{{ ansible_play_hosts | map('extract', hostvars, 'm3_ended') | selectattr('result', 'defined') }}"
          when: m3_job.result.started
