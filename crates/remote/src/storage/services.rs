//! Sets the storage library up for each service, from the address and the service's usual variables.

use super::credentials;
use crate::fault::{Fault, Result};
use crate::location::{Bucket, Cloud};
use crate::server_state::Server;
use cubinet_base::variable;
use opendal::Operator;
use opendal::services::{Azblob, Gcs, Ghac, S3};
use reqsign_azure_storage::StaticCredentialProvider;

const DEFAULT_REGION: &str = "us-east-1";

/// Also says whether requests carry credentials.
pub async fn bucket(server: &Server, bucket: &Bucket) -> Result<(Operator, bool)> {
    let may_sign = server.config.uses_credentials && !bucket.is_anonymous;
    match bucket.cloud {
        Cloud::Aws => s3(server, bucket, may_sign).await,
        Cloud::Google => google(server, bucket, may_sign).await,
        Cloud::Azure => azure(server, bucket, may_sign).await,
    }
}

async fn s3(server: &Server, bucket: &Bucket, may_sign: bool) -> Result<(Operator, bool)> {
    let profile = reqsign_aws_v4::SharedConfig::new().load(&credentials::context(server)).await;
    let profile = profile.map_err(|_| Fault::Setup("AWS's config or credentials file cannot be read".to_owned()))?;
    let region =
        bucket.region.as_deref().or(profile.region().filter(|name| !name.is_empty())).unwrap_or(DEFAULT_REGION);
    let mut service = S3::default().bucket(&bucket.name).root(&bucket.prefix).region(region).disable_config_load();
    let of_profile = || profile.endpoint_url().filter(|url| !url.is_empty()).map(str::to_owned);
    let endpoint = bucket.endpoint.clone().or_else(|| variable("AWS_ENDPOINT_URL_S3")).or_else(of_profile);
    service = service.endpoint(&endpoint.unwrap_or_else(|| format!("https://s3.{region}.amazonaws.com")));
    let search = |asks_metadata: bool| {
        let search = reqsign_aws_v4::DefaultCredentialProvider::builder();
        if asks_metadata { search.build() } else { search.no_imds().build() }
    };
    match if may_sign { credentials::find(server, search).await } else { None } {
        Some(found) => Ok((Operator::new(service.credential_provider_chain(found))?, true)),
        None => Ok((Operator::new(service.skip_signature())?, false)),
    }
}

async fn google(server: &Server, bucket: &Bucket, may_sign: bool) -> Result<(Operator, bool)> {
    let mut service =
        Gcs::default().bucket(&bucket.name).root(&bucket.prefix).disable_config_load().disable_vm_metadata();
    // As with Google's own libraries, an emulator gets no credentials.
    let emulator = variable("STORAGE_EMULATOR_HOST")
        .map(|host| if host.contains("://") { host } else { format!("http://{host}") });
    let may_sign = may_sign && (emulator.is_none() || bucket.endpoint.is_some());
    if let Some(endpoint) = bucket.endpoint.as_ref().or(emulator.as_ref()) {
        service = service.endpoint(endpoint.trim_end_matches('/'));
    }
    let search = |asks_metadata: bool| {
        let search = reqsign_google::DefaultCredentialProvider::builder();
        if asks_metadata { search.build() } else { search.no_vm_metadata().build() }
    };
    match if may_sign { credentials::find(server, search).await } else { None } {
        Some(found) => Ok((Operator::new(service.credential_provider_chain(found))?, true)),
        None => Ok((Operator::new(service.skip_signature())?, false)),
    }
}

async fn azure(server: &Server, bucket: &Bucket, may_sign: bool) -> Result<(Operator, bool)> {
    let of_variables = || variable("AZURE_STORAGE_ACCOUNT").or_else(|| variable("AZURE_STORAGE_ACCOUNT_NAME"));
    let account = bucket.account.clone().or_else(of_variables);
    let in_container = |service: Azblob| service.container(&bucket.name).root(&bucket.prefix);
    // A connection string names its own account, so it gives way to an address that names one.
    if let (Some(text), None, None) = (variable("AZURE_STORAGE_CONNECTION_STRING"), &bucket.account, &bucket.endpoint) {
        let wrong = |_| Fault::Setup("AZURE_STORAGE_CONNECTION_STRING is no connection string".to_owned());
        let service = in_container(Azblob::from_connection_string(text.trim()).map_err(wrong)?);
        let signs = may_sign
            && ["AccountKey=", "SharedAccessSignature=", "UseDevelopmentStorage=true"]
                .iter()
                .any(|key| text.contains(key));
        return Ok((Operator::new(if signs { service } else { service.skip_signature() }).map_err(wrong)?, signs));
    }
    let of_account = account.as_ref().map(|account| format!("https://{account}.blob.core.windows.net"));
    let Some(endpoint) = bucket.endpoint.clone().or(of_account) else {
        let fix = "add ?account=NAME to its address, or set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING";
        return Err(Fault::Setup(format!("it names no storage account; {fix}")));
    };
    let service = in_container(Azblob::default().endpoint(&endpoint));
    let search = |asks_metadata: bool| {
        let search = reqsign_azure_storage::DefaultCredentialProvider::builder();
        let search = if asks_metadata { search.build() } else { search.no_imds().build() };
        match (&account, variable("AZURE_STORAGE_KEY").or_else(|| variable("AZURE_STORAGE_ACCOUNT_KEY"))) {
            (Some(account), Some(key)) => search.push_front(StaticCredentialProvider::new_shared_key(account, &key)),
            _ => search,
        }
    };
    match if may_sign { credentials::find(server, search).await } else { None } {
        Some(found) => Ok((Operator::new(service.credential_provider_chain(found))?, true)),
        None => Ok((Operator::new(service.skip_signature())?, false)),
    }
}

pub fn github_actions(prefix: &str) -> Result<Operator> {
    let is_set = |name: &str| variable(name).is_some();
    // GitHub Enterprise Server has the first version of the service.
    let has_address =
        is_set("ACTIONS_RESULTS_URL") && is_set("ACTIONS_CACHE_SERVICE_V2") || is_set("ACTIONS_CACHE_URL");
    if !has_address || !is_set("ACTIONS_RUNTIME_TOKEN") {
        let names = "ACTIONS_RUNTIME_TOKEN, ACTIONS_RESULTS_URL and ACTIONS_CACHE_SERVICE_V2";
        return Err(Fault::Setup(format!("GitHub gives {names} only to actions; export them in an earlier step")));
    }
    Ok(Operator::new(Ghac::default().root(&format!("cubinet/{prefix}")).version("cubinet"))?)
}
