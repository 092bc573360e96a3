apiVersion: v2
name: application
description: What scripts/evaluate/access-helm installs. It uses Secrets in the ways that charts commonly do.
version: 1.0.0
