- id: secretwire
  name: secretwire check
  description: Finds workloads that Reloader will not restart when their Secrets rotate
  entry: secretwire check
  # The two halves of a pair are often in different files, so the whole tree is checked. Narrow it with `args`.
  args: [.]
  pass_filenames: false
  language: rust
  files: \.(ya?ml|json)$
