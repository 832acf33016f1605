//! Agents, messages, providers and the MCP server.

#[path = "../support/mod.rs"]
mod support;

mod attention;
mod backlog;
mod drain;
mod fleet;
mod helpers;
mod mcp;
mod mcp_cost;
mod mcp_protocol;
mod messages;
mod prime;
mod providers;
mod roles;
