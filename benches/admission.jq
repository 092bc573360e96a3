# What benches/admission-latency sends. A size is "3 KB" or "500 KB".

def filler($size): if $size == "3 KB" then 3 else 1900 end;
def text: "x" * 200;

# Its traits are any of "Secrets", and "pool", which makes it select nodes.
def pod($size; $traits): {
  apiVersion: "v1", kind: "Pod", metadata: {generateName: "ledger-", labels: {team: "books"}},
  spec: {
    containers: [{
      name: "main", image: "registry.example.com/ledger:7", ports: [{containerPort: 8080}],
      env: [range(filler($size)) | {name: "SETTING_\(.)", value: text}],
    }],
  },
}
| if $traits | contains("Secrets") then
    .spec.volumes = [{name: "keys", secret: {secretName: "ledger-keys"}}]
    | .spec.containers[0].envFrom = [{secretRef: {name: "ledger-database"}}]
  end
| if $traits | contains("pool") then .spec.nodeSelector = {pool: "general"} end;

def ruling: {
  apiVersion: "wardkeep.dev/v1alpha1", kind: "TrustOverride", metadata: {generateName: "ruling-"},
  spec: {action: "Exempt", identity: "bob", reason: "a benchmark"},
};

def secret($name; $size): {
  apiVersion: "v1", kind: "Secret", metadata: {$name}, stringData: {key: (text * (filler($size) + 5))},
};

def alice: {username: "alice", groups: ["staff", "system:authenticated"]};

# Of the pod that is its input.
def review: {
  apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview",
  request: {
    uid: .metadata.uid, kind: {group: "", version: "v1", kind: "Pod"}, operation: "CREATE",
    name: .metadata.name, namespace: .metadata.namespace, userInfo: alice, object: .,
  },
};

# A caller's groups are all that can make it large.
def question($size): {
  apiVersion: "authorization.k8s.io/v1", kind: "SubjectAccessReview",
  spec: {
    user: "alice", groups: [range(filler($size) * 1.3 + 8) | "\(.)\(text)"],
    resourceAttributes: {namespace: "audit", verb: "get", version: "v1", resource: "secrets", name: "ledger-keys"},
  },
};

def events($size; $batch): {
  apiVersion: "audit.k8s.io/v1", kind: "EventList",
  items: [range(if $size == "3 KB" then 6 else 1000 end) | "key-\(. % 7)" as $name | {
    level: "Metadata", auditID: "\($batch)-\(.)", stage: "ResponseComplete", verb: "get",
    requestURI: "/api/v1/namespaces/audit/secrets/\($name)", user: (alice + {username: "reader-\(. % 100)"}),
    sourceIPs: ["10.0.0.7"], objectRef: {resource: "secrets", namespace: "audit", $name, apiVersion: "v1"},
    responseStatus: {metadata: {}, code: 200}, requestReceivedTimestamp: (now | todate),
    annotations: {"authorization.k8s.io/decision": "allow"},
  }],
};

# Of a list of webhook configurations, copies that hold those of `$hooks` and apply to one contender's objects alone.
# They fail closed, so that a create that succeeds was answered.
def copies($contender; $hooks): .items[]
| .metadata = {name: $contender}
| .webhooks |= map(
    select(.name | test($hooks)) | .objectSelector.matchLabels.contender = $contender | .failurePolicy = "Fail");

def alone($hook): copies($hook; $hook);

# Its input is the certificate that it is trusted by.
def opa($url): {items: [{
  apiVersion: "admissionregistration.k8s.io/v1", kind: "ValidatingWebhookConfiguration",
  webhooks: [{
    name: "opa.example.com", admissionReviewVersions: ["v1"], sideEffects: "None",
    clientConfig: {$url, caBundle: @base64},
    rules: [{apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods"]}],
  }],
}]};
