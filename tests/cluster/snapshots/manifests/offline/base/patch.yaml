apiVersion: apps/v1
kind: Deployment
metadata:
  name: patched
  annotations:
    reloader.stakater.com/search: "true"
