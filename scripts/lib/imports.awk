# Reads one Rust file's tokens and prints the imports that scripts/check-imports forbids.

function refuse(reason) {
  if (!said[reason]++) print "src/" file ": " reason
  failed = 1
}

function judge(target) {
  if (target == module) return
  if (!(target in layer)) refuse("imports crate::" target ", which is in no layer")
  else if (layer[target] < layer[module]) refuse(module " imports " target ", which is above it")
  else if (module in method && target in method) refuse(module " imports " target ", another method")
}

# Judges the name, or each member of the {group}, that follows the crate's root at token `at`.
function judge_from_root(at,    nesting) {
  if (token[at] != "{") return judge(token[at])
  do {
    if (token[at] == "{") nesting++
    if (token[at] == "}") nesting--
    if (nesting == 1 && token[at] ~ /^[{,]$/ && token[at + 1] != "}") judge(token[at + 1])
  } while (nesting && ++at <= NR)
}

BEGIN {
  for (line = split(ENVIRON["LAYERS"], lines, "\n"); line; line--)
    for (n = split(lines[line], names, " "); n; n--) layer[names[n]] = line
  for (n = split(methods, names, " "); n; n--) method[names[n]] = 1

  path = file
  sub(/(\/mod)?\.rs$/, "", path)
  depth = split(path, names, "/")
  module = names[1]
}

{ token[NR] = $0 }

END {
  if (!(module in layer)) {
    refuse(module " is in no layer: add it to scripts/check-imports")
    exit 1
  }
  for (i = 1; i <= NR; i++) {
    # An inline module is one more `super` away from the root.
    if (token[i] == "{") depth += (inline[++braces] = (token[i - 2] == "mod"))
    if (token[i] == "}") depth -= inline[braces--]

    if (token[i] == "crate" && token[i + 1] == "::") judge_from_root(i + 2)
    for (supers = 0; token[i] == "super" && token[i + 1] == "::"; i += 2)
      if (++supers == depth) judge_from_root(i + 2)
    if (supers) i--

    is_path = token[i + 1] == "::" || token[i - 1] == "use"
    if (layer[module] >= layer[core] && is_path && token[i] ~ /^(kube|k8s_openapi|tokio)(_|$)/)
      refuse(module " names " token[i] ", but is part of the synchronous core")
  }
  exit failed
}
