fn main() -> std::process::ExitCode {
    secretwire::run()
}
