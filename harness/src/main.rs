fn main() -> std::process::ExitCode {
    racehorse::subcommand_main()
}
