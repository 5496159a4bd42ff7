# The sample app. Not yet built by a Docker engine: docs/install.md says how it was checked.

# The full image has the compiler that the binding needs.
FROM node:24-bookworm AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc tsconfig.json nest-cli.json ./
COPY lib lib
RUN npm ci
COPY sample-app sample-app
RUN npx nest build
# What the app needs of Nest is a peer or a development dependency of the library.
RUN npm pkg delete devDependencies peerDependencies peerDependenciesMeta \
  && for name in @nestjs/common @nestjs/core @nestjs/platform-express @nestjs/schedule reflect-metadata rxjs; \
  do npm pkg set "dependencies.$name=*"; done \
  && npm prune --ignore-scripts

# The same Node.js and C library as the binding was compiled for.
FROM node:24-bookworm-slim
WORKDIR /app
ENV NODE_ENV=production HOST=0.0.0.0 PORT=8080 LEDGER_DIR=/ledger
RUN install -d -o node -g node /ledger
COPY --from=build /app/package.json ./
COPY --from=build /app/node_modules node_modules
COPY --from=build /app/dist dist
COPY --from=build /app/build build
COPY assets assets
USER node
EXPOSE 8080
# No shell or npm in between, so that SIGTERM reaches the app and it hands over.
CMD ["node", "build/sample-app/main.js"]
