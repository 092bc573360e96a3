//! `wardkeep rotate-ca`: asks the operator for a new certificate authority.

use std::process::ExitCode;

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, api::PostParams};

use super::{
    connection::{Connection, plain, plain_in},
    installation::DEFAULT_HOME,
    output,
};
use crate::cluster::{Keyring, names};

const ROLLOVER: &str = "\
A rollover is under way, and takes about six minutes; wardkeep doctor shows when it is over.
If API servers call the authorizer or the audit door, it waits: run wardkeep api-server-config, and restart each.\n";
const REPLACED: &str = "\
The CA is replaced, and calls to the operator may fail for some seconds.
The authorizer and the audit door are off until you run wardkeep api-server-config, and restart each API server.\n";

#[derive(clap::Args)]
pub struct Arguments {
    /// Drop the old CA at once, as after a leak of its key. Some requests may fail.
    #[arg(long)]
    now: bool,
    /// Wardkeep's namespace.
    #[arg(short, long, default_value = DEFAULT_HOME)]
    namespace: String,
    #[command(flatten)]
    connection: Connection,
}

impl Arguments {
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> anyhow::Result<ExitCode> {
        let secrets = Api::<Secret>::namespaced(self.connection.client().await?, &self.namespace);
        loop {
            let mut secret = secrets.get(names::AUTHORITY).await.map_err(|it| plain_in(&self.namespace, it))?;
            let mut keyring = Keyring::stored_in(&secret).context("the operator has not started yet")?;
            if self.now {
                keyring = Keyring::generate(Timestamp::now())?;
            } else {
                keyring.begin_rollover(Timestamp::now())?;
            }
            keyring.store_in(&mut secret);
            match secrets.replace(names::AUTHORITY, &PostParams::default(), &secret).await {
                Err(kube::Error::Api(status)) if status.is_conflict() => continue,
                result => result.map_err(plain)?,
            };
            output::print(if self.now { REPLACED } else { ROLLOVER })?;
            return Ok(ExitCode::SUCCESS);
        }
    }
}
