"""Sample credentials in their vendors' formats, generated at run time so that none is committed.

In a template, `<a40>` is 40 random characters of the alphabet `a`, `<uuid>` is a UUID and `<jwt>` is a JSON Web Token.
"""

import base64
import functools
import json
import random
import re
import string
import textwrap
import uuid
from collections.abc import Callable

_ALPHANUMERIC = string.ascii_letters + string.digits
_ALPHABETS = {
    "a": _ALPHANUMERIC,
    "b": _ALPHANUMERIC + "+/",
    "u": _ALPHANUMERIC + "-_",
    "c": string.ascii_letters,
    "d": string.digits,
    "h": string.digits + "abcdef",
    "H": string.digits + "ABCDEF",
    "l": string.digits + string.ascii_lowercase,
    "L": string.digits + string.ascii_uppercase,
    "B": string.ascii_uppercase + "234567",
    "w": string.ascii_lowercase,
    "p": _ALPHANUMERIC + "!@#$%^&*",
    "j": string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)",  # Django's SECRET_KEY
}

# The whole sample is the secret.
_BARE_TEMPLATES = """
anthropic-api              sk-ant-api03-<u93>AA
anthropic-admin            sk-ant-admin01-<u93>AA
anthropic-oauth            sk-ant-oat01-<u93>AA
anthropic-refresh          sk-ant-ort01-<u93>AA
openai-project             sk-proj-<u74>T3BlbkFJ<u74>
openai-project-no-infix    sk-proj-<u156>
openai-service-account     sk-svcacct-<u74>T3BlbkFJ<u74>
openai-admin               sk-admin-<u58>T3BlbkFJ<u58>
openai-legacy              sk-<a20>T3BlbkFJ<a20>
openai-legacy-no-infix     sk-<a48>
deepseek                   sk-<h32>
openrouter                 sk-or-v1-<h64>
kimi                       sk-kimi-<a64>
langfuse                   sk-lf-<uuid>
google-api                 AIzaSy<u33>
google-auth-key            AQ.Ab8RN6<u44>
google-client-secret       GOCSPX-<u28>
google-access              ya29.a0<u200>
google-service-access      ya29.c.<u300>
google-refresh             1//0<u99>
hugging-face               hf_<c34>
hugging-face-org           api_org_<c34>
groq                       gsk_<a52>
xai                        xai-<a80>
perplexity                 pplx-<a48>
replicate                  r8_<a37>
together                   tgp_v1_<u43>
fireworks                  fw_3Z<a22>
cerebras                   csk-<l48>
nvidia                     nvapi-<u64>
pinecone                   pcsk_<a6>_<a63>
langsmith-personal         lsv2_pt_<h32>_<h10>
langsmith-service          lsv2_sk_<h32>_<h10>
tavily                     tvly-<a32>
tavily-development         tvly-dev-<a32>
firecrawl                  fc-<h32>
elevenlabs                 sk_<h48>
e2b                        e2b_<h40>
wandb                      wandb_v1_<a27>_<a49>
bedrock-long-term          ABSKQmVkcm9ja0FQSUtleS<b109>=
bedrock-short-term         bedrock-api-key-YmVkcm9jay5hbWF6b25hd3MuY29t<b600>
jina                       jina_<h32><u28>
voyage                     pa-<u43>
llama-cloud                llx-<a48>
runpod                     rpa_<L40><l6>
apify                      apify_api_<a36>
context7                   ctx7sk-<uuid>
browserbase                bb_live_<u27>
mem0                       m0-<a40>

github-classic             ghp_<a36>
github-oauth               gho_<a36>
github-user                ghu_<a36>
github-installation        ghs_<a36>
github-stateless           ghs_<d7>_<jwt>
github-refresh             ghr_<a76>
github-fine-grained        github_pat_<a22>_<a59>
gitlab-personal            glpat-<u20>
gitlab-routable            glpat-<u34>.<l9>
gitlab-routable-versioned  glpat-<u60>.01.<l9>
gitlab-application         gloas-<h64>
gitlab-deploy              gldt-<u20>
gitlab-runner              glrt-t1_<u20>
gitlab-runner-registered   glrtr-<u20>
gitlab-runner-registration GR1348941<u20>
gitlab-job                 glcbt-<h2>_<u20>
gitlab-trigger             glptt-<h40>
gitlab-feed                glft-<u20>
gitlab-mail                glimt-<u25>
gitlab-agent               glagent-<u50>
gitlab-scim                glsoat-<u20>
gitlab-feature-flags       glffct-<u20>
gitlab-workspace           glwt-<u20>
bitbucket-app-password     ATBB<a24><H8>
bitbucket-data-center      BBDC-<b44>
bitbucket-access           ATCTT3xFfGN0<u171>=<H8>
atlassian                  ATATT3xFfGF0<u171>=<H8>
azure-devops               <a52>JQQJ99<L2>ACAAAAA<a5>AAASAZDO<a4>
sourcegraph                sgp_<h16>_<h40>
circleci                   CCIPAT_<a22>_<h40>
buildkite                  bkua_<h40>
sonarqube                  squ_<h40>

npm                        npm_<a36>
pypi                       pypi-AgEIcHlwaS5vcmc<u150>
test-pypi                  pypi-AgENdGVzdC5weXBpLm9yZw<u150>
rubygems                   rubygems_<h48>
crates-io                  cio<a32>
nuget                      oy2<l43>
docker-personal            dckr_pat_<u27>
docker-organization        dckr_oat_<u32>
jfrog-key                  AKCp<a69>
jfrog-reference            cmVmdGtuOjAx<a52>
clojars                    CLOJARS_<h60>
jsr                        jsrp_<a35>

aws-access-key             AKIA<B16>
aws-temporary-key          ASIA<B16>
aws-session                IQoJb3JpZ2luX2Vj<b700>==
azure-ai                   <a52>JQQJ99<L2>AC<a5>XJ3w3AAABACOG<a4>
azure-entra                <a3>8Q~<u12>.<u10>~<a10>
digitalocean-personal      dop_v1_<h64>
digitalocean-oauth         doo_v1_<h64>
cloudflare-user            cfut_<a40><h8>
cloudflare-account         cfat_<a40><h8>
cloudflare-global          cfk_<a40><h8>
cloudflare-origin-ca       v1.0-<h24>-<h146>
vercel-personal            vcp_<a56>
vercel-api                 vck_<a56>
vercel-blob                vercel_blob_rw_<a16>_<a30>
netlify                    nfp_<a36>
fly                        fm2_<b200>==,fm2_<b150>
fly-personal               fo1_<u43>
heroku                     HRKU-AA<u58>
heroku-uuid                HRKU-<uuid>
render                     rnd_<a28>
deno-deploy                ddp_<a36>
tailscale-auth             tskey-auth-<a12>CNTRL-<a33>
tailscale-api              tskey-api-<a12>CNTRL-<a33>
vault-service              hvs.CAES<u90>
vault-root                 hvs.<a24>
vault-batch                hvb.AAAAAQ<u140>
terraform                  <a14>.atlasv1.<a67>
doppler-personal           dp.pt.<a43>
doppler-service            dp.st.dev.<a43>
pulumi                     pul-<h40>
onepassword-service        ops_eyJ<a600>
onepassword-secret-key     A3-<L6>-<L6>-<L5>-<L5>-<L5>-<L5>
age                        AGE-SECRET-KEY-1<L58>
alibaba                    LTAI5t<a18>
tencent                    AKID<a32>
yandex                     AQVN<u36>

supabase-secret            sb_secret_<u22>_<u8>
supabase-access            sbp_<h40>
neon                       napi_<l64>
neon-password              npg_<a12>
planetscale-token          pscale_tkn_<u43>
planetscale-password       pscale_pw_<u43>
databricks                 dapi<h32>-2
databricks-oauth           dose<h32>
mongodb-atlas              mdb_sa_sk_<u40>
aiven                      AVNS_<u19>
cockroach                  CCDB1_<a22>_<a40>
xata                       xau_<a33>

slack-bot                  xoxb-<d13>-<d13>-<a24>
slack-user                 xoxp-<d13>-<d13>-<d13>-<h32>
slack-browser              xoxc-<d13>-<d13>-<d13>-<h64>
slack-cookie               xoxd-<a60>%2B<a80>%3D
slack-app                  xapp-1-A<L10>-<d13>-<h64>
slack-refresh              xoxe-1-<a146>
slack-rotating             xoxe.xoxp-1-<a164>
discord-bot                M<a25>.G<u5>.<u38>
telegram                   <d10>:AA<u33>
twilio-key                 SK<h32>

stripe-live                sk_live_<a99>
stripe-test                sk_test_<a99>
stripe-restricted          rk_live_<a99>
stripe-webhook             whsec_<a32>
svix-webhook               whsec_<b43>=
shopify-access             shpat_<h32>
shopify-secret             shpss_<h32>
square-access              sq0atp-<u22>
square-secret              sq0csp-<u43>
paddle                     pdl_live_apikey_<l26>_<a22>_<a3>
paddle-webhook             pdl_ntfset_<l26>_<b32>
polar                      polar_oat_<a43>
braintree                  access_token$production$<l16>$<h32>
plaid                      access-production-<uuid>
flutterwave                FLWSECK-<h32>-X

linear                     lin_api_<a40>
notion                     ntn_<d11><a35>
notion-legacy              secret_<a43>
figma                      figd_<u40>
airtable                   pat<a14>.<h64>
sentry-user                sntryu_<h64>
sentry-organization        sntrys_eyJ<b120>=_<b43>
grafana-service            glsa_<a32>_<h8>
grafana-cloud              glc_eyJ<b140>=
grafana-legacy             eyJrIjoi<a83>=
postman                    PMAK-<h24>-<h34>
resend                     re_<a8>_<a24>
sendgrid                   SG.<u22>.<u43>
mailchimp                  <h32>-us14
mailgun                    key-<h32>
brevo                      xkeysib-<h64>-<a16>
mailersend                 mlsn.<h64>
hubspot                    pat-na1-<uuid>
new-relic                  NRAK-<L27>
posthog                    phx_<a47>
datadog                    ddpat_<a22>_<a40>
dynatrace                  dt0c01.<L24>.<L64>
contentful                 CFPAT-<u43>
mapbox                     sk.eyJ<a80>.<u22>
dropbox                    sl.u.<u900>
typeform                   tfp_<a44>_<a14>
prefect                    pnu_<a36>
trigger-dev                tr_prod_<a20>
readme                     rdme_<l70>
shippo                     shippo_live_<h40>
jwt                        <jwt>

hugging-face-oauth         hf_oauth_<a34>
hugging-face-oauth-jwt     hf_oauth_<jwt>
minimax                    sk-api-<u119>
minimax-plan               sk-cp-<u119>
cursor                     crsr_<h64>
cursor-legacy              key_<h64>
z-ai                       <h32>.<a16>
litellm                    sk-<u22>
helicone                   sk-helicone-<l7>-<l7>-<l7>-<l7>
helicone-europe            sk-helicone-eu-<l7>-<l7>-<l7>-<l7>
cartesia                   sk_car_<a22>
daytona                    dtn_<h64>
kaggle                     KGAT_<h32>
brave-search               BSA<u28>
azure-functions            <u44>AzFu<u6>==
openshift                  sha256~<u43>
firebase-messaging         AAAA<u7>:APA91b<u134>
meta                       EAA<a190>
x-bearer                   AAAAAAAAAAAAAAAAAAAAAF<a5>AAAAAA<a12>%2B<a14>%3D<a50>
square-access-current      EAAA<u60>
duffel                     duffel_live_<u43>
mailgun-current            <h32>-<h8>-<h8>
easypost                   EZAK<h32><a22>
salesforce                 00D<a12>!AQ<a40>.<a20>_<a32>
asana                      2/<d16>/<d16>:<h32>
asana-legacy               1/<d16>:<h32>
axiom                      xaat-<uuid>
honeycomb                  hcaik_<l58>
inngest                    signkey-prod-<h64>

anthropic-user             sk-ant-usr-1<u92>AA
anthropic-unknown-kind     sk-ant-<w5>-<u80>
gitlab-oauth               gliamat-<u43>
buildkite-session          bkaa_<a10>.<a64>
buildkite-cluster          bkct_<a8>.<a64>
buildkite-job              bkaj_<jwt>
buildkite-registry         bkpt_<u199>
buildkite-portal           bkpat_<a13>_<h40>
buildkite-portal-secret    bkps_<a64>
buildkite-workload         bkwi_<a64>
tailscale-webhook          tskey-webhook-<a7>CNTRL-<a18>
slack-workflow-token       xwfp-<d13>-<d13>-<d13>-<h32>
shopify-user               shpua_<h32>
posthog-oauth              pha_<a47>
mapbox-temporary           tk.eyJ<a180>.<u22>
honeycomb-management       hcxmk_<l26>:<l32>
openai-family              sk-<w6>-<u120>
harness                    pat.<u22>.<h24>.<a20>
octopus                    API-<L32>
bitrise                    bitpat_<u86>
snyk                       snyk_uat.<h8>.eyJ<u120>.<u86>
chromatic                  chpt_<h15>
docker-swarm-join          SWMTKN-1-<l50>-<l25>
docker-swarm-join-2        SWMTKN-2-1-<l50>-<l25>
docker-swarm-unlock        SWMKEY-1-<b43>
k3s                        K10<h64>::server:<h32>
k3s-2                      K10<h64>::<l6>.<l16>
rancher                    token-<l5>:<l54>
cloudflare-tunnel          eyJhIjoi<a42>IsInQiOiI<a120>
aws-mws                    amzn.mws.<uuid>
amazon-login               Atzr|<u300>
amazon-client-secret       amzn1.oa2-cs.v1.<h64>
yandex-iam                 t1.<u120>.<u86>
yandex-oauth               y0_Ag<u53>
infisical                  st.<uuid>.<h32>.<h32>
akamai                     akab-<l16>-<l16>
ory                        ory_at_<u43>.<u43>
ory-2                      ory_pat_<a32>
stytch                     secret-live-<u35>=
nats                       SUA<B55>
astra                      AstraCS:<c24>:<h64>
confluent                  cflt<b60>
influxdb                   apiv3_<u86>
tinybird                   p.eyJ1Ijog<u120>.<u43>
tigris                     tsec_<u70>
convex                     prod:happy-otter-123|eyJ<a55>=
matrix                     syt_<a8>_<c20>_<a6>
adyen                      AQEyhmf<b100>==-<b43>=-<a16>
mercado-pago               APP_USR-<d16>-<d6>-<h32>-<d9>
xendit                     xnd_production_<a62>
midtrans                   Mid-server-<u24>
woocommerce                cs_<h40>
adobe                      p8e-<u32>
adafruit                   aio_<a28>
frame-io                   fio-u-<u64>
pagerduty                  pdus+_0XBPWQQ_<uuid>
zoho                       1000.<h32>.<h32>
clickup                    pk_<d8>_<L32>
onesignal                  os_v2_app_<l103>
apollo                     service:shop-graph:<u22>
rootly                     rootly_<h64>
wakatime                   waka_<uuid>
logfire                    pylf_v1_us_<a44>
instagram                  IGQV<u150>
"""

# The secret is recognized by its context, so the sample includes both.
_CONTEXT_TEMPLATES = """
aws-secret                 AWS_SECRET_ACCESS_KEY=<b40>
aws-secret-profile         aws_secret_access_key = <b40>
aws-secret-json            "SecretAccessKey": "<b40>"
aws-secret-command         aws configure set aws_secret_access_key <b40>
azure-storage              AccountName=store;AccountKey=<b86>==
azure-shared-access        SharedAccessKeyName=root;SharedAccessKey=<b43>=
azure-sas                  https://a.blob.core.windows.net/c?sv=2024-11-04&sp=r&sig=<a20>%2B<a22>%3D
azure-sas-plain            sp=r&sig=<b43>=
npm-legacy                 //registry.npmjs.org/:_authToken=<uuid>
cloudant                   cloudant_key = <h64>
cloudant-api               cloudant_key = <w24>
aws-secret-quoted          aws_key = "<b40>"
cloudant-url               https://me:<h64>@me.cloudant.com
ibm-cloud                  ibm_cloud_api_key = <u44>
ibm-object-storage         cos_secret_access_key = <h48>
softlayer                  softlayer_api_key = <l64>
slack-webhook              https://hooks.slack.com/services/T<L10>/B<L10>/<a24>
slack-workflow             https://hooks.slack.com/triggers/T<L10>/<d13>/<h32>
discord-webhook            https://discord.com/api/webhooks/<d19>/<u68>
teams-webhook              https://a.webhook.office.com/webhookb2/<uuid>@<uuid>/IncomingWebhook/<h32>/<uuid>
teams-workflow             https://a.logic.azure.com/<h32>/triggers/manual/paths/invoke?sv=1&sig=<u43>
telegram-url               https://api.telegram.org/bot<d10>:AA<u33>/getMe
mistral                    MISTRAL_API_KEY=<a32>
cohere                     CO_API_KEY=<a40>
together-legacy            TOGETHER_API_KEY=<h64>
wandb-legacy               WANDB_API_KEY=<h40>
deepgram                   DEEPGRAM_API_KEY=<h40>
assemblyai                 ASSEMBLYAI_API_KEY=<h32>
exa                        EXA_API_KEY=<uuid>
fal                        FAL_KEY=<uuid>:<h32>
azure-openai               AZURE_OPENAI_KEY=<h32>
cloudflare-legacy          CLOUDFLARE_API_TOKEN=<u40>
hetzner                    HCLOUD_TOKEN=<a64>
railway                    RAILWAY_TOKEN=<uuid>
datadog-api                DD_API_KEY=<h32>
datadog-application        DD-APPLICATION-KEY: <h40>
new-relic-license          NEW_RELIC_LICENSE_KEY=<h32>FFFFNRAL
twilio-auth                TWILIO_AUTH_TOKEN=<h32>
algolia                    ALGOLIA_ADMIN_KEY=<h32>
postgres-url               postgresql://app:<a24>@db.internal:5432/app
mongodb-url                mongodb+srv://app:<a24>@cluster0.mongodb.net/app
redis-url                  rediss://:<a32>@cache.internal:6380
https-url                  https://deploy:<a24>@git.internal/app.git

modal                      MODAL_TOKEN_SECRET=as-<a22>
gitlab-session             Cookie: _gitlab_session=<h32>
wireguard                  PrivateKey = <b43>=
wireguard-2                PresharedKey = <b43>=
wireguard-3                preshared key: <b43>=
wireguard-4                option private_key '<b43>='
kubeadm                    kubeadm join 10.0.0.1:6443 --token <l6>.<l16>
vault-legacy               Initial Root Token: s.<a24>
vault-unseal               Unseal Key 1: <b44>
azure-configuration        Endpoint=https://a.azconfig.io;Id=<a4>;Secret=<b43>=
backblaze                  B2_APPLICATION_KEY=K005<b27>
okta                       Authorization: SSWS 00<u40>
dotenvx                    DOTENV_PRIVATE_KEY_CI="<h64>"
one-time-password          otpauth://totp/Shop:me?secret=<B32>&issuer=Shop
azure-storage-signed       <a76>+ASt<a6>==
google-chat-webhook        https://chat.googleapis.com/v1/spaces/<a11>/messages?token=<u43>
feishu-webhook             https://open.feishu.cn/open-apis/bot/v2/hook/<uuid>
dingtalk-webhook           https://oapi.dingtalk.com/robot/send?access_token=<h64>
wecom-webhook              https://qyapi.weixin.qq.com/cgi-bin/webhook/send?key=<uuid>
zapier-webhook             https://hooks.zapier.com/hooks/catch/<d8>/<l7>/
ifttt-webhook              https://maker.ifttt.com/trigger/door/with/key/<u22>
mollie                     MOLLIE_API_KEY=live_<a30>
deploy-hook                https://api.netlify.com/build_hooks/<h24>
deploy-hook-2              https://api.render.com/deploy/srv-<l20>?key=<u11>
klaviyo                    KLAVIYO_API_KEY=pk_<h34>
splunk                     Authorization: Splunk <uuid>
"""


def _generate_jwt(rng: random.Random) -> str:
    parts = [{"alg": "HS256", "typ": "JWT"}, {"sub": fill_template("<uuid>", rng), "iat": rng.getrandbits(31)}]
    raw = [*(json.dumps(part, separators=(",", ":")).encode() for part in parts), rng.randbytes(32)]
    return ".".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in raw)


def fill_template(template: str, rng: random.Random) -> str:
    def generate_field(match: re.Match[str]) -> str:
        kind = match[1]
        if kind == "uuid":
            return str(uuid.UUID(int=rng.getrandbits(128), version=4))
        return _generate_jwt(rng) if kind == "jwt" else "".join(rng.choices(_ALPHABETS[kind[0]], k=int(kind[1:])))

    return re.sub(r"<(uuid|jwt|\w\d+)>", generate_field, template)


def _generate_base64_lines(size: int, rng: random.Random) -> list[str]:
    return textwrap.wrap(base64.b64encode(rng.randbytes(size)).decode(), 64)


def _generate_pem(label: str, headers: str, rng: random.Random) -> str:
    begin, end = (f"{'-' * 5}{edge} {label}{'-' * 5}" for edge in ("BEGIN", "END"))
    return "\n".join([begin, fill_template(headers, rng) + "\n".join(_generate_base64_lines(400, rng)), end])


def _generate_base64_pem(label: str, rng: random.Random) -> str:
    return base64.b64encode(_generate_pem(label, "", rng).encode()).decode()


def _generate_putty_key(rng: random.Random) -> str:
    head = ["PuTTY-User-Key-File-3: ssh-ed25519", "Encryption: none", "Comment: laptop"]
    public, private = (
        ["Public-Lines: 2", *_generate_base64_lines(51, rng)],
        ["Private-Lines: 1", *_generate_base64_lines(36, rng)],
    )
    return "\n".join([*head, *public, *private, fill_template("Private-MAC: <h64>", rng)])


def _parse_templates(text: str) -> dict[str, Callable[[random.Random], str]]:
    rows = (line.split(maxsplit=1) for line in text.splitlines() if line)
    return {name: functools.partial(fill_template, template) for name, template in rows}


_PEM_FORMATS = {
    "pem-pkcs8": ("PRIVATE KEY", ""),
    "pem-pkcs8-encrypted": ("ENCRYPTED PRIVATE KEY", ""),
    "pem-rsa": ("RSA PRIVATE KEY", ""),
    "pem-rsa-encrypted": ("RSA PRIVATE KEY", "Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,<H32>\n\n"),
    "pem-dsa": ("DSA PRIVATE KEY", ""),
    "pem-ec": ("EC PRIVATE KEY", ""),
    "openssh": ("OPENSSH PRIVATE KEY", ""),
    "pgp": ("PGP PRIVATE KEY BLOCK", "Version: GnuPG v2\n\n"),
}

BARE_SAMPLES = _parse_templates(_BARE_TEMPLATES)
SAMPLES: dict[str, Callable[[random.Random], str]] = {
    **BARE_SAMPLES,
    **_parse_templates(_CONTEXT_TEMPLATES),
    **{name: functools.partial(_generate_pem, *parts) for name, parts in _PEM_FORMATS.items()},
    **{
        f"{name}-base64": functools.partial(_generate_base64_pem, _PEM_FORMATS[name][0])
        for name in ("pem-pkcs8", "pem-rsa", "pem-ec", "openssh")
    },
    "putty": _generate_putty_key,
}
