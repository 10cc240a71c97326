# The data of the Secret secretwire-ca in each state that version 0.1.0 leaves it in. A value of the form NAME.crt or
# NAME.key stands for the PEM of an ECDSA P-256 CA, or of its PKCS #8 key, which the test makes.
settled:
  format: "1"
  current.crt: a.crt
  current.key: a.key
first-published:
  format: "1"
  next.crt: a.crt
  next.key: a.key
renewing:
  format: "1"
  current.crt: b.crt
  current.key: b.key
  next.crt: a.crt
  next.key: a.key
retiring:
  format: "1"
  current.crt: a.crt
  current.key: a.key
  retiring.crt: b.crt
  retire-at: "2100-01-01T00:00:00.123456789Z"
