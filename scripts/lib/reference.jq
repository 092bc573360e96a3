# From an array of CustomResourceDefinitions to docs/reference.md.

def cell: gsub("\\s+"; " ") | gsub("[|]"; "\\|") | gsub("<"; "&lt;");
def code: "`\(if type == "string" then . else tojson end)`";
def is_condition: .properties | has("lastTransitionTime")? // false;

def kind:
  if .enum then .enum | map(values | code) | join(", ")
  elif .type == "array" then "list of " + (.items | if is_condition then "conditions" elif .properties then "objects" else kind end)
  elif .additionalProperties then "map of " + (.additionalProperties | kind)
  elif .format == "date-time" then "time"
  elif any(."x-kubernetes-validations"[]?.message; startswith("must be a duration")) then "duration"
  elif .format // "" | startswith("uint") then .type
  elif .minimum and .maximum then "\(.type), \(.minimum) to \(.maximum)"
  elif .minimum then "\(.type), from \(.minimum)"
  else .type // "any" end;

# Every field below this schema, depth first. An object's default supplies those of its fields.
def fields($path; $defaults):
  (.required // []) as $required
  | .properties // {} | to_entries[] | .key as $key | .value
  | (if has("default") then .default else $defaults[$key]? end) as $default
  | {path: ($path + $key), schema: ., $default, required: any($required[]; . == $key)},
    if .items then .items | select(is_condition | not) | fields("\($path)\($key)[]."; null)
    else fields("\($path)\($key)."; $default) end;

def default: if .default | IN(null, [], {}) or type == "object" then (if .required then "Required" else "" end) else .default | code end;
def meaning: .schema.description // "" | cell;

def rules:
  [{path: "", schema: .}, fields(""; null) | select(.path | startswith("status") | not) | select(.schema | kind != "duration")
    | .path as $path | .schema | (., .items // empty) | ."x-kubernetes-validations"[]?
    | "- " + (if $path == "" then "" else "`\($path)\(.fieldPath // "")`: " end) + (.message // .rule | cell)]
  | select(length > 0) | "", "The API server also refuses an object with one of these messages.", "", .[];

"# Reference", "",
"Every field of `\(.[0].spec | "\(.group)/\(.versions[0].name)")`. `make generate` writes this page from the CRDs;",
"[Resources](resources.md) explains how they work together. A duration is written like `90s`, `1h30m` or `168h`.",
(.[].spec | .names.kind as $kind | .scope as $scope | .versions[0].schema.openAPIV3Schema
  | "", "## \($kind)", "", "\(.description) \(if $scope == "Cluster" then "Cluster-scoped" else "Namespaced" end).",
    "", "| `spec.` | Type | Default | Meaning |", "|---|---|---|---|",
    (.properties.spec | fields(""; null) | "| `\(.path)` | \(.schema | kind) | \(default) | \(meaning) |"),
    rules,
    (.properties.status | values | "", "| `status.` | Type | Meaning |", "|---|---|---|",
      (fields(""; null) | "| `\(.path)` | \(.schema | kind) | \(meaning) |")))
