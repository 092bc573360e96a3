# A change of this renames one Secret, as Kustomize would.
setting: first
# Secrets that a later version of the application needs.
extras: []
