# A workflow that deploys through the gateway of ../github-actions.yaml.
name: deploy
"on":
  push:
    branches: [main]
permissions:
  contents: read
  id-token: write
jobs:
  deploy:
    runs-on: ubuntu-latest
    env:
      GATEWAY: https://gateway.example
    steps:
    - uses: actions/checkout@v4
    # The token lasts only minutes, so sign in just before using it.
    # If the gateway's CA is private, give set-cluster a --certificate-authority.
    - name: Sign in
      shell: bash
      run: |
        token=$(curl --fail --silent --show-error --oauth2-bearer "$ACTIONS_ID_TOKEN_REQUEST_TOKEN" \
          "$ACTIONS_ID_TOKEN_REQUEST_URL&audience=$GATEWAY" | jq --exit-status --raw-output .value)
        echo "::add-mask::$token"
        kubectl config set-cluster gateway --server "$GATEWAY"
        kubectl config set-credentials job --token "$token"
        kubectl config set-context job --cluster gateway --user job --namespace app
        kubectl config use-context job
    - run: kubectl apply -f deployment.yaml
