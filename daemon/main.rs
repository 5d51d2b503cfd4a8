fn main() -> std::process::ExitCode {
    kiln_daemon::main()
}
