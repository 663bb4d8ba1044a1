fn main() -> std::process::ExitCode {
    tb_suite::main()
}
