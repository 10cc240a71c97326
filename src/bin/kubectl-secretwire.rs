//! The same program, under the name that makes it `kubectl secretwire`.

fn main() -> std::process::ExitCode {
    secretwire::run()
}
