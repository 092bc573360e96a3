# OPA's side of benches/admission: five static rules of the kind that clusters commonly have.
package system

pod := input.request.object

deny contains "a container is privileged" if {
	some container in pod.spec.containers
	container.securityContext.privileged
}

deny contains "an image is from another registry" if {
	some container in pod.spec.containers
	not startswith(container.image, "registry.example.com/")
}

deny contains "a host path is mounted" if {
	some volume in pod.spec.volumes
	volume.hostPath
}

deny contains "the label team is missing" if not pod.metadata.labels.team

deny contains "a card key is mounted by an outsider" if {
	some volume in pod.spec.volumes
	startswith(volume.secret.secretName, "stripe-")
	not "payments-sre" in input.request.userInfo.groups
}

main := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": {"uid": input.request.uid, "allowed": count(deny) == 0, "status": {"message": concat("; ", deny)}},
}
