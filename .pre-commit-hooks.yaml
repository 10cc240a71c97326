# The two halves of a pair are often in different files, so the whole tree is checked. Narrow it with `args`.
- id: secretwire-system
  name: secretwire check
  description: Finds workloads that Reloader will not restart when their Secrets rotate, with the secretwire on PATH
  entry: secretwire check
  args: [.]
  pass_filenames: false
  language: system
  files: (\.(ya?ml|json|tpl)|(^|/)Kustomization)$
- id: secretwire
  name: secretwire check
  description: Finds workloads that Reloader will not restart when their Secrets rotate, and builds secretwire to do so
  entry: secretwire check
  args: [.]
  pass_filenames: false
  language: rust
  files: (\.(ya?ml|json|tpl)|(^|/)Kustomization)$
