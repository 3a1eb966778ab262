//! Downloads, with retries.

use crate::explain;
use crate::network::Network;
use cubinet_base::{Diagnostic, Result};
use reqwest::StatusCode;
use std::io::Write;
use std::time::Duration;

const ATTEMPTS: u32 = 4;

enum Failure {
    Request(reqwest::Error),
    Write(std::io::Error),
}

impl Network {
    /// `start` gives a fresh place for the bytes of each attempt. `advanced` is told how many have come.
    pub fn download<W: Write>(
        &self,
        url: &str,
        start: impl Fn() -> std::io::Result<W>,
        advanced: impl Fn(u64),
    ) -> Result<W> {
        let attempt = || async {
            let (mut output, mut done) = (start().map_err(Failure::Write)?, 0);
            let mut response = self
                .client
                .get(url)
                .send()
                .await
                .and_then(reqwest::Response::error_for_status)
                .map_err(Failure::Request)?;
            while let Some(chunk) = response.chunk().await.map_err(Failure::Request)? {
                output.write_all(&chunk).map_err(Failure::Write)?;
                done += chunk.len() as u64;
                advanced(done);
            }
            Ok(output)
        };
        let mut attempts = 1;
        loop {
            match self.runtime.block_on(attempt()) {
                Ok(output) => return Ok(output),
                Err(Failure::Request(error)) if attempts < ATTEMPTS && may_pass(&error) => {
                    std::thread::sleep(Duration::from_millis(125 << attempts))
                }
                Err(Failure::Request(error)) => return Err(failed(url, &error.without_url())),
                Err(Failure::Write(error)) => return Err(failed(url, &error)),
            }
            attempts += 1;
        }
    }

    pub fn bytes(&self, url: &str) -> Result<Vec<u8>> {
        self.download(url, || Ok(Vec::new()), |_| ())
    }
}

fn may_pass(error: &reqwest::Error) -> bool {
    !error.is_builder()
        && error.status().is_none_or(|status| status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
}

fn failed(url: &str, error: &(dyn std::error::Error + 'static)) -> Diagnostic {
    let address = url.split(['?', '#']).next().unwrap_or(url);
    explain(&format!("cannot download {address}"), error)
        .help("check the network and any mirror, then run the command again; finished downloads are kept")
}
