//! A verdict in words: what was refused, why, and what lifts it.

use crate::{
    cluster::command,
    domain::{Cause, DataObject, Mode, Policy, Verdict},
    engine::Judgement,
};

/// With more objects than this, the sentence counts the rest. The command names all, since a dry run leaves no record
/// of what was refused.
const LISTED: usize = 5;

/// One line for the caller, the log and the policy's status.
pub fn explain(Judgement { decision, subject, refused, .. }: &Judgement, policy: &Policy) -> String {
    let mut objects: Vec<_> = refused.iter().take(LISTED).map(ToString::to_string).collect();
    objects.extend((refused.len() > LISTED).then(|| format!("{} more", refused.len() - LISTED)));
    let outcome = match (decision.verdict, policy.access_mode()) {
        (Verdict::Deny, Mode::Enforce) => "is refused",
        (Verdict::Deny, _) => "would in Enforce be refused",
        _ => "is let through to",
    };
    let (judge, remedy) = match decision.cause {
        Cause::Classifier => {
            (format!("the boosted-tree classifier (risk {})", decision.risk), accept(subject, refused))
        }
        Cause::Decoy | Cause::Grant => ("a data class".into(), format!("kubectl edit riskpolicy {}", policy.name)),
        _ => ("the rule for unknown identities".into(), accept(subject, refused)),
    };
    let line = format!(
        "{subject} {outcome} {} by {judge} under RiskPolicy {}: {}. If this is legitimate, an administrator can run: {remedy}",
        objects.join(", "),
        policy.name,
        decision.reasons.join("; "),
    );
    line.replace(char::is_control, " ")
}

/// The command that lifts a denial.
fn accept(subject: &str, refused: &[DataObject]) -> String {
    let mut words = vec!["accept".into(), format!("user/{subject}")];
    if let Some(namespace) = refused.first().and_then(|it| it.namespace.clone()) {
        let word = |it: &DataObject| Some(format!("{}/{}", it.kind.to_string().to_lowercase(), it.name.as_ref()?));
        words.extend(refused.iter().filter_map(word).chain(["-n".into(), namespace]));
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
