//! The `wardkeep` binary.

/// A review makes many small allocations. Huge pages are left off, since they would cost each agent 9 MiB.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    wardkeep::cli::main()
}
