//! Runs SQL on a database, with none of the router's code.

use sqlx::{AnyConnection, AssertSqlSafe, Connection};

pub fn run_sql(url: &str, sql: &str) {
    sqlx::any::install_default_drivers();
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let mut connection = AnyConnection::connect(url).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await.unwrap();
        connection.close().await.unwrap();
    });
}
