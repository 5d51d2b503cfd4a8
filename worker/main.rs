fn main() -> std::process::ExitCode {
    kiln_worker::main()
}
