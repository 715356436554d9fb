// A real OpenID Connect provider on loopback. Any password will do, and the login is the group.
const [library, port, callback] = process.argv.slice(2);
const { default: Provider } = await import(library);

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "ringfence", client_secret: "the-clients-secret", redirect_uris: [callback] }],
  claims: { openid: ["sub"], email: ["email"], profile: ["groups"] },
  findAccount: (_, accountId) => ({
    accountId,
    claims: () => ({ sub: accountId, email: `${accountId}@example.com`, groups: [accountId] }),
  }),
});
provider.listen(port, "127.0.0.1", () => console.log("listening"));
