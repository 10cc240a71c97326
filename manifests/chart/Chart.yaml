apiVersion: v2
name: secretwire
description: Pairs rotating Secrets with the workloads that Reloader must restart
type: application
version: 0.2.0
appVersion: 0.2.0
# Match conditions on webhooks are stable from 1.30.
kubeVersion: ">=1.30.0-0"
