/// Searching forks and drops small states by the million, which makes the allocator matter.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    isolab::main()
}
