fn main() -> std::process::ExitCode {
    kiln_client::main()
}
