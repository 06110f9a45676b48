//! Lines that the user types.

use std::sync::LazyLock;

use tokio::sync::{Mutex, mpsc};

/// The next line of standard input, or nothing at its end. A wait that is given up loses no line.
pub(crate) async fn line() -> Option<String> {
    static LINES: LazyLock<Mutex<mpsc::Receiver<String>>> = LazyLock::new(|| {
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || {
            std::io::stdin().lines().map_while(Result::ok).try_for_each(|it| sender.blocking_send(it))
        });
        Mutex::new(lines)
    });
    LINES.lock().await.recv().await
}
