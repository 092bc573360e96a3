//! The names that the binary runs under: `wardkeep`, kubectl's plugin, and that plugin's completer.

use std::{path::Path, process::ExitCode, sync::LazyLock};

use clap::{Arg, Command};
use clap_complete::Shell;

use super::output;

const PLUGIN: &str = "kubectl wardkeep";

static FILE: LazyLock<String> = LazyLock::new(|| {
    let path = std::env::args_os().next().unwrap_or_default();
    Path::new(&path).file_name().unwrap_or_default().to_string_lossy().into()
});

/// What the user typed to run it.
pub fn name() -> &'static str {
    if *FILE == "kubectl-wardkeep" { PLUGIN } else { "wardkeep" }
}

/// Whether kubectl runs it to complete a word.
pub fn is_completer() -> bool {
    *FILE == "kubectl_complete-wardkeep"
}

/// A message of the operator's, with its advice under the name that the user has.
pub fn reword(message: &str) -> String {
    message.replace("can run: wardkeep ", &format!("can run: {} ", name()))
}

/// `command` under the name that the user has, with `flags` added.
pub fn aim(command: &str, flags: &[String]) -> String {
    let command = command.strip_prefix("wardkeep ").map_or(command.into(), |rest| format!("{} {rest}", name()));
    let quoted = flags.iter().map(|flag| shlex::try_quote(flag).unwrap_or_default());
    quoted.fold(command, |command, flag| format!("{command} {flag}"))
}

/// Prints the completion script for `shell`.
pub fn completions(shell: Shell, mut command: Command) -> anyhow::Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "wardkeep", &mut script);
    output::print(str::from_utf8(&script)?)?;
    Ok(ExitCode::SUCCESS)
}

/// Answers kubectl: a candidate a line, and then `:4` if files are no candidates, or `:0`.
pub fn complete(mut command: Command, words: &[String]) -> String {
    command.build();
    let (partial, before) = words.split_last().map_or(("", &[][..]), |(last, before)| (last, before));
    let command = before.iter().fold(&command, |command, word| command.find_subcommand(word).unwrap_or(command));
    let spellings =
        |arg: &Arg| [arg.get_long().map(|it| format!("--{it}")), arg.get_short().map(|it| format!("-{it}"))];
    let is_pending = |arg: &&Arg| arg.get_action().takes_values() && spellings(arg).contains(&before.last().cloned());
    let values = |arg: &Arg| arg.get_possible_values().iter().map(|it| it.get_name().to_owned()).collect();
    let mut candidates: Vec<String> = match command.get_opts().find(is_pending).filter(|_| !before.is_empty()) {
        Some(option) => values(option),
        None if partial.starts_with('-') => command.get_arguments().filter_map(|it| spellings(it)[0].take()).collect(),
        None => {
            let subcommands = command.get_subcommands().filter(|it| !it.is_hide_set()).map(|it| it.get_name().into());
            subcommands.chain(command.get_positionals().flat_map(values)).collect()
        }
    };
    let directive = if candidates.is_empty() { ":0" } else { ":4" };
    candidates.retain(|candidate| candidate.starts_with(partial));
    candidates.into_iter().chain([directive.into()]).map(|line| line + "\n").collect()
}
