# The first phase of a rollout: secretwire adds nothing and denies nothing.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
patches:
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: secretwire, namespace: secretwire}
      spec:
        template:
          spec:
            containers:
              - name: secretwire
                env:
                  - {name: SECRETWIRE_INJECT, value: "off"}
