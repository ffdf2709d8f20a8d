bench-failed: The engine's own benchmark did not run, or completed no request.
bind-behind-gateway: serving.bind has no effect, since the engines behind a gateway listen on loopback.
certificate-expiring: The certificate that a gateway serves expires within 14 days.
gateway-certificate: The gateway's certificate is not valid now, is for other names, or does not belong to its key.
gateway-checksum: The download of Caddy does not have a checksum that the profile lists.
gateway-config: Caddy refused a new configuration and kept the old one.
gateway-down: The gateway is not running.
gateway-port: A gateway or guard needs a port that another server of the deployment has.
gateway-program: The process runtime cannot get a Caddy that runs on the node and is new enough.
gateway-without-key: The gateway can be reached from other machines and has no client key, or its list of keys is empty.
gateway-without-tls: Keys and prompts would cross the network unencrypted.
meter-program: Named keys under the process runtime need HAProxy 2.6 or later with Lua on the gateway's host, which has none.
no-gateway: There is no usage to show, as the profile has no gateway.
no-own-ca: There is no root certificate to print, as the profile has no gateway with its own CA.
not-serving: A replica is not serving, although the command needs it or a change should have left it serving.
tunnel-failed: The SSH tunnel could not be opened, or was lost.
unsafe-key: A secret with API keys holds a label, a key that is short enough to guess, or a key that another named key has.
