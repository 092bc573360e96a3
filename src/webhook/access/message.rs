//! A verdict in words: what was refused, why, and what lifts it.

use crate::{
    api::Door,
    cluster::command,
    domain::{Answer, Cause, DataObject, Mode, Verdict},
    engine::{Hearing, Judgement},
};

/// With more objects than this, the sentence counts the rest. The command names more, since a dry run leaves no record
/// of what was refused.
const LISTED: usize = 5;
const COMMAND_BYTES: usize = 2048;
/// A message is stored in status, and what it quotes is the caller's to choose.
const MESSAGE_BYTES: usize = 8192;

/// One line for the caller, the log and the policy's status.
pub fn explain(Hearing { policy, judgement, .. }: &Hearing<'_>, door: Door, answer: Answer) -> String {
    let Judgement { decision, subject, refused, .. } = judgement;
    let mut objects: Vec<_> = refused.iter().take(LISTED).map(ToString::to_string).collect();
    objects.extend((refused.len() > LISTED).then(|| format!("{} more", refused.len() - LISTED)));
    let (objects, name, reasons) = (objects.join(", "), &policy.name, decision.reasons.join("; "));
    let outcome = match (decision.verdict, policy.access_mode(), answer) {
        (Verdict::Deny, _, Answer::Served) if door == Door::Audit => "was served, but would have been refused,",
        (Verdict::Deny, ..) if door == Door::Audit => "did not get, and would have been refused,",
        (Verdict::Deny, Mode::Enforce, _) => "is refused",
        (Verdict::Deny, ..) => "would in Enforce be refused",
        _ => "is let through to",
    };
    let verdict = |judge: &str, remedy: String| {
        format!(
            "{subject} {outcome} {objects} by {judge} under RiskPolicy {name}: {reasons}. \
             If this is legitimate, an administrator can run: {remedy}"
        )
    };
    let line = match decision.cause {
        Cause::BreakGlass => format!("{subject} broke glass to reach {objects}, and this is on record: {reasons}"),
        Cause::Classifier => {
            verdict(&format!("the boosted-tree classifier (risk {})", decision.risk), accept(subject, refused))
        }
        Cause::Decoy | Cause::Grant => verdict("a data class", format!("kubectl edit riskpolicy {name}")),
        Cause::Quarantine => {
            verdict("a ruling", format!("kubectl delete {}", judgement.ruling.as_deref().unwrap_or_default()))
        }
        _ => verdict("the rule for unknown identities", accept(subject, refused)),
    };
    line[..line.floor_char_boundary(MESSAGE_BYTES)].replace(char::is_control, " ")
}

/// The command that lifts a denial.
fn accept(subject: &str, refused: &[DataObject]) -> String {
    let mut words = vec!["accept".into(), format!("user/{subject}")];
    // Without data the command accepts all that was refused, which is the only way to name a list.
    let fits = refused.iter().flat_map(|it| &it.name).map(|name| name.len() + 8).sum::<usize>() <= COMMAND_BYTES;
    if fits && !refused.iter().any(|it| it.is_wide() || it.name.as_deref() == Some(DataObject::HELM_RELEASES)) {
        let word = |it: &DataObject| Some(format!("{}/{}", it.kind.to_string().to_lowercase(), it.name.as_ref()?));
        let namespace = refused.first().and_then(|it| it.namespace.clone());
        words.extend(refused.iter().filter_map(word).chain(namespace.into_iter().flat_map(|it| ["-n".into(), it])));
    }
    command(words.iter().map(String::as_str))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::DataKind;

    #[test]
    fn a_name_stays_one_word_of_the_command() {
        let command = accept("eve; rm -r $HOME", &[DataObject::named(DataKind::Secrets, "shop", "`id`")]);
        assert_eq!(
            shlex::split(&command).unwrap(),
            ["wardkeep", "accept", "user/eve; rm -r $HOME", "secret/`id`", "-n", "shop"]
        );
        assert!(command.contains("'secret/`id`'"), "{command}");
    }
}
