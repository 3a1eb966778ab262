//! Where a server of the Remote Execution API listens.

use http::Uri;
use http::uri::Authority;
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub is_encrypted: bool,
    /// The host, and the port if it is given.
    pub authority: String,
}

impl FromStr for Address {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let wrong = || "write grpc://HOST:PORT, or grpcs://HOST:PORT for TLS".to_owned();
        if text.contains('@') {
            return Err("an address holds no password; set CUBINET_REMOTE_TOKEN".to_owned());
        }
        let uri: Uri = text.trim().parse().map_err(|_| wrong())?;
        let is_encrypted = match uri.scheme_str() {
            Some("grpcs") => true,
            Some("grpc") => false,
            _ => return Err(wrong()),
        };
        let is_whole = |authority: &&str| uri.port().is_some() || uri.host() == Some(authority);
        let authority = uri.authority().map(|authority| authority.as_str()).filter(is_whole).ok_or_else(wrong)?;
        match uri.path_and_query().map_or("", |rest| rest.as_str()) {
            "" | "/" if uri.host() != Some("") => Ok(Self { is_encrypted, authority: authority.to_owned() }),
            _ => Err(format!("{}; an instance's name goes in CUBINET_REMOTE_INSTANCE", wrong())),
        }
    }
}

impl Address {
    pub fn is_loopback(&self) -> bool {
        self.authority.parse::<Authority>().is_ok_and(|authority| is_loopback(authority.host()))
    }
}

/// Told from the text alone, as a name may lead elsewhere when it is looked up again.
pub fn is_loopback(host: &str) -> bool {
    let host = host.trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok_and(|ip| ip.to_canonical().is_loopback())
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}", if self.is_encrypted { "grpcs" } else { "grpc" }, self.authority)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn only_grpc_addresses_are_taken() {
        for text in ["grpc://127.0.0.1:50051", "grpcs://cache.example", "grpc://[::1]:9"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
        for text in
            ["cache:9", "http://cache", "grpc://", "grpc://:9", "grpc://a:99999", "grpc://a/main", "grpc://u:p@a"]
        {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn only_this_machine_counts_as_loopback() {
        let is_loopback = |host: &str| format!("grpc://{host}").parse::<Address>().unwrap().is_loopback();
        assert!(["localhost", "LOCALHOST:9", "127.0.0.1:9", "127.8.0.1", "[::1]:9"].into_iter().all(is_loopback));
        assert!(!["localhost.example", "127.0.0.1.example:9", "192.0.2.1:9", "[::2]"].into_iter().any(is_loopback));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), ..Default::default() })]

        #[test]
        fn an_address_that_is_taken_reads_back_the_same(text in "grpcs?://[a1:/.@\\[\\]é ]{0,8}") {
            if let Ok(address) = text.parse::<Address>() {
                prop_assert_eq!(address.to_string().parse(), Ok(address));
            }
        }
    }

    #[test]
    fn fuzz_addresses() {
        cubinet_fuzz::text(&["grpcs://cache.example:443", "grpc://[::1]:9"], |text| {
            text.parse::<Address>()
                .inspect(|address| assert_eq!(address.to_string().parse().as_ref(), Ok(address)))
                .is_ok()
        });
    }
}
