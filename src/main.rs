fn main() -> std::process::ExitCode {
    isolab::main()
}
