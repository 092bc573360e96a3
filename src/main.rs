//! The `wardkeep` binary.

fn main() -> std::process::ExitCode {
    wardkeep::cli::main()
}
